<?xml version="1.0" encoding="UTF-8"?>
<!-- Any SLA between others. Parley reserves nothing, and judges the guarantees on the measurements that are
     pushed to it. The terms below are an example: replace them. -->
<wsag:Template xmlns:wsag="http://schemas.ggf.org/graap/2007/03/ws-agreement" wsag:TemplateId="monitored">
  <wsag:Name>monitored</wsag:Name>
  <wsag:Context>
    <wsag:ServiceProvider>AgreementResponder</wsag:ServiceProvider>
    <wsag:TemplateId>monitored</wsag:TemplateId>
    <wsag:TemplateName>monitored</wsag:TemplateName>
  </wsag:Context>
  <wsag:Terms>
    <wsag:All>
      <wsag:ServiceProperties wsag:Name="measured" wsag:ServiceName="service">
        <wsag:VariableSet>
          <wsag:Variable wsag:Name="latency" wsag:Metric="double">
            <wsag:Location>pushed</wsag:Location>
          </wsag:Variable>
        </wsag:VariableSet>
      </wsag:ServiceProperties>
      <wsag:GuaranteeTerm wsag:Name="fast" wsag:Obligated="ServiceProvider">
        <wsag:ServiceScope wsag:ServiceName="service"/>
        <wsag:ServiceLevelObjective>
          <wsag:CustomServiceLevel>latency lt 200</wsag:CustomServiceLevel>
        </wsag:ServiceLevelObjective>
        <wsag:BusinessValueList>
          <wsag:Penalty>
            <wsag:AssessmentInterval>
              <wsag:TimeInterval>PT1H</wsag:TimeInterval>
            </wsag:AssessmentInterval>
            <wsag:ValueUnit>EUR</wsag:ValueUnit>
            <wsag:ValueExpression>5.00</wsag:ValueExpression>
          </wsag:Penalty>
        </wsag:BusinessValueList>
      </wsag:GuaranteeTerm>
    </wsag:All>
  </wsag:Terms>
  <wsag:CreationConstraints/>
</wsag:Template>
